"""Stand-ins for what a model lacks: function calling, or eyes for a file."""

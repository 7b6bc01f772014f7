"""AG-UI, the protocol of chat front ends: a thread is a conversation, and a request for a person is an interrupt."""

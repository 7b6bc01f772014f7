"""Driving a run: the scheduler, the loop around it, and the services that its units of work use. Internal."""

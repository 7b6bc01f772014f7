"""Clients for models: one package for each protocol, on the shared base in `http`.

A request is prepared once, in a neutral form (`http/wire_request.py`). A protocol only writes that as a body, puts a
stream together, and reads the result. Keys, limits, prices, refusals and the imitation of tools belong to none of them.
"""

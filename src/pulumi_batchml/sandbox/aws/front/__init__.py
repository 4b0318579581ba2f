"""The server before moto. It answers what moto lacks or gets wrong, and passes on the rest.

Its replies are ours. They show what a client sends and decides, and never what AWS accepts.
"""

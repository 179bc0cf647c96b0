"""The bodies of requests and replies. They validate the routes and describe them in OpenAPI."""

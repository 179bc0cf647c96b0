"""The routes, one file for each group. The application includes the `routes` of every file here."""

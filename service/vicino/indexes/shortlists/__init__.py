"""The kinds that come from FAISS and Annoy. Each proposes a shortlist of rows, which is then rescored exactly."""

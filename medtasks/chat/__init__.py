"""The client of OpenAI-compatible chat servers, which `medtasks-api` and the judge share."""

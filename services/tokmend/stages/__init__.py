"""The stages of a job. `tokmend.pipeline` lists them in order."""

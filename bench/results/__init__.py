"""The store joined to analysis and formats: stored runs, history, import and export."""

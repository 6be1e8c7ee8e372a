"""What a saved model costs to serve, as it would be deployed."""

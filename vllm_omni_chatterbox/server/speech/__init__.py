"""The one way from every protocol into synthesis."""

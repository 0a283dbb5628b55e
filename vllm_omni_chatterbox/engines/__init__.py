"""What runs the two stages. Each engine fulfils `synthesis.engine.Engine`."""

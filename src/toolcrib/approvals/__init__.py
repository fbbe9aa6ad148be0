"""What needs whose approval, and the decisions that people make."""

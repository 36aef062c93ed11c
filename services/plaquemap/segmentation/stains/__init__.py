"""Finding chromogen on brightfield sections."""

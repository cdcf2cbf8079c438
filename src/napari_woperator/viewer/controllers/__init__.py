"""Controllers that change the project model and keep its derived results current."""

"""Validating the training input and sampling its labelled pixels."""

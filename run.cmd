@python "%~dp0run" %*

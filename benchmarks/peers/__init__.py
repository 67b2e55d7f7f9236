"""Other ways to install and start the same things, each as a competent user would write it."""

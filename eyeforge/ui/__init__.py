"""The web app, with one subpackage for each tab. Only this package imports Gradio."""

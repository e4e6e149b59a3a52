"""Timings and accuracy studies. They need RELION and the shared data beside the checkout."""

"""Devices, and what runs a network on them: OpenVINO on the CPU, torch on a GPU."""

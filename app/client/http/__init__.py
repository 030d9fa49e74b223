"""The parts of `Remote`: its connection, uploads, jobs, exports, questions and live recordings."""

"""Words with known places to blocks: the one layout path of PDFs and scans."""

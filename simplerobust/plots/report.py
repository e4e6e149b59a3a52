def write_report(p): (p/"report.html").write_text("")

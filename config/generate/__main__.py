from .files import generated_files

for path, content in generated_files().items():
    path.write_text(content, encoding="utf-8")

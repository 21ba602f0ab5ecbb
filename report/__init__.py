"""This package shows runs as HTML reports and as pictures.

`contents.Reporter` gathers a report, `page` writes it, and `live` serves it. `pictures` draws PNGs
for a chat, and `lab` draws the plots of `evogrove lab`.
"""

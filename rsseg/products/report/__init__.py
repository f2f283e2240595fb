"""The HTML pages: `pictures` draws each scene, `page` writes report.html, and `comparison` writes compare.html."""

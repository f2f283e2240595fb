"""report.html: `pictures` draws each scene, and `page` puts them together with the figures."""

# shellcheck shell=bash

# Each installation makes its own cluster, in its own volume, at its first start.
pg_lsclusters --no-header | while read -r version name _; do pg_dropcluster "$version" "$name"; done
rm -f /etc/ssl/private/ssl-cert-snakeoil.key
ln -s /usr/lib/postgresql/*/bin/{initdb,postgres} /usr/local/bin/
install -m 755 start.sh /usr/local/bin/start-postgres

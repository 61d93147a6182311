# The real readers of what a server sends out. Prometheus is only unpacked, since installing it would start a service.
set -eu
[ -x .tools/receivers/bin/pip ] || python3 -m venv .tools/receivers
.tools/receivers/bin/pip install -q opentelemetry-proto==1.46.2 standardwebhooks==1.4.2

if [ ! -x .tools/prometheus/usr/bin/promtool ]; then
    mkdir -p .tools/prometheus/lists/partial
    cd .tools/prometheus
    apt=(apt-get -qq -o "Dir::State::Lists=$PWD/lists" -o "Dir::Cache=$PWD" -o APT::Sandbox::User=root)
    "${apt[@]}" update
    # It has had a package of its own since Debian 13.
    "${apt[@]}" download promtool 2>/dev/null || "${apt[@]}" download prometheus
    dpkg-deb --extract ./*.deb .
    rm -r ./*.deb lists
fi

"""The compose file as Compose reads it, against the files that it mounts. No container is started."""

import json
import re
import subprocess
from pathlib import Path

import pytest
import yaml

from cachewatch.cli.main import main
from cachewatch.config import load_config
from tests.support.requirements import CHECKOUT, require_program


@pytest.fixture(scope="module")
def services():
    return services_of("--profile", "demo", "--profile", "fleet")


def services_of(*profiles):
    command = [require_program("docker-compose"), *profiles, "config", "--format", "json"]
    return json.loads(subprocess.check_output(command, cwd=CHECKOUT))["services"]


def on_host(service, path_in_container):
    (mount,) = [m for m in service["volumes"] if Path(path_in_container).is_relative_to(m["target"])]
    return Path(mount["source"]) / Path(path_in_container).relative_to(mount["target"])


def config_file(service):
    return on_host(service, service["command"][0].removeprefix("--config.file="))


def test_every_mounted_path_exists_and_is_read_only(services):
    mounts = [m for service in services.values() for m in service.get("volumes", []) if m["type"] == "bind"]
    assert mounts
    assert [m["source"] for m in mounts if not (Path(m["source"]).exists() and m.get("read_only"))] == []


def test_ports_are_on_loopback_and_images_are_pinned(services):
    assert {port.get("host_ip") for service in services.values() for port in service.get("ports", [])} == {"127.0.0.1"}
    for name, service in services.items():
        assert "build" in service or re.search(r"(:v?\d+\.\d+\.\d+|^postgres:\d+\.\d+)$", service["image"]), name
        assert service["restart"] == "unless-stopped", name


def test_prometheus_and_alertmanager_accept_their_files(services):
    subprocess.run([require_program("promtool"), "check", "config", config_file(services["prometheus"])], check=True)
    subprocess.run([require_program("amtool"), "check-config", config_file(services["alertmanager"])], check=True)


def test_the_services_name_each_other_rightly(services):
    addresses = {f"{name}:{port['target']}" for name, service in services.items() for port in service.get("ports", [])}
    prometheus = yaml.safe_load(config_file(services["prometheus"]).read_text())
    for peer in (*prometheus["scrape_configs"], *prometheus["alerting"]["alertmanagers"]):
        assert set(peer["static_configs"][0]["targets"]) <= addresses

    grafana = services["grafana"]
    provisioning = "/etc/grafana/provisioning"
    (source,) = yaml.safe_load(on_host(grafana, f"{provisioning}/datasources/prometheus.yml").read_text())[
        "datasources"
    ]
    assert source["url"].removeprefix("http://") in addresses
    assert source["jsonData"]["timeInterval"] == prometheus["global"]["scrape_interval"]
    (folder,) = yaml.safe_load(on_host(grafana, f"{provisioning}/dashboards/cachewatch.yml").read_text())["providers"]
    home = on_host(grafana, grafana["environment"]["GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH"])
    assert home in on_host(grafana, folder["options"]["path"]).iterdir()


def test_the_proxy_accepts_its_settings_and_routes_the_demo(services, monkeypatch):
    proxy = services["proxy"]
    for name, value in proxy["environment"].items():
        monkeypatch.setenv(name, value)
    config = load_config(on_host(proxy, proxy["environment"]["CACHEWATCH_CONFIG"]))

    command, *arguments = services["demo"]["command"]
    options = main.commands[command].make_context(command, arguments).params
    route = options["proxy_url"].removeprefix("http://proxy:8788/")
    assert config.routes[route] == f"http://demo:{options['provider_listen'].rpartition(':')[2]}"


def test_the_fleet_is_a_database_and_two_replicas_that_are_balanced_and_scraped(services, monkeypatch):
    replicas = ["cachewatch-1", "cachewatch-2"]
    assert services_of("--profile", "fleet").keys() - services_of().keys() == {"postgres", "balancer", *replicas}
    balanced = on_host(services["balancer"], "/etc/nginx/conf.d/default.conf").read_text()
    assert re.findall(r"server (\S+):8788;", balanced) == replicas
    [job] = yaml.safe_load(config_file(services["prometheus"]).read_text())["scrape_configs"]
    assert job["dns_sd_configs"] == [{"names": replicas, "type": "A", "port": 8789}]

    login = services["postgres"]["environment"]
    for environment in (services[name]["environment"] for name in replicas):
        for name, value in environment.items():
            monkeypatch.setenv(name, value)
        url = "postgresql://{0}@postgres/{0}".format(login["POSTGRES_USER"])
        assert load_config().history.url.get_secret_value() == url
        assert environment["PGPASSWORD"] == login["POSTGRES_PASSWORD"]

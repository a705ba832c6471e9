"""The manifest against the operator's own schema. No Kubernetes runs here."""

from importlib.metadata import distribution
from pathlib import Path

import pytest
import yaml

pytestmark = pytest.mark.cluster

MANIFEST = Path(__file__).parents[2] / "cluster/kubernetes/cluster.yaml"
DEFINITION = "dask_kubernetes/operator/deployment/helm/dask-kubernetes-operator/crds/daskcluster.yaml"


def strict(schema):
    """Kubernetes may drop a misspelt key without a word."""
    if not isinstance(schema, dict):
        return schema
    closed = {"additionalProperties": False} if isinstance(schema.get("properties"), dict) else {}
    return closed | {key: strict(value) for key, value in schema.items()}


def problems(text):
    from jsonschema import Draft4Validator

    definition = yaml.safe_load(distribution("dask-kubernetes").locate_file(DEFINITION).read_text())["spec"]
    (version,) = definition["versions"]
    manifest = yaml.safe_load(text)
    assert manifest["apiVersion"] == f"{definition['group']}/{version['name']}"
    assert manifest["kind"] == definition["names"]["kind"]
    validator = Draft4Validator(strict(version["schema"]["openAPIV3Schema"]["properties"]["spec"]))
    return [error.message for error in validator.iter_errors(manifest["spec"])]


def test_the_manifest_fits_the_schema():
    assert problems(MANIFEST.read_text()) == []


def test_a_misspelt_key_would_be_found():
    assert "envFrm" in problems(MANIFEST.read_text().replace("envFrom", "envFrm"))[0]

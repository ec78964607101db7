"""The table of operators, against the names that ONNX and ONNX Runtime define."""

import re

import onnx
from conftest import ROOT
from onnxruntime.capi.onnxruntime_pybind11_state import get_all_operator_schema

TABLE = (ROOT / "crates/model/src/operators/table.rs").read_text()
SCHEMAS = [*onnx.defs.get_all_schemas_with_history(), *get_all_operator_schema()]
DEFINED = {f"{schema.domain}.{schema.name}".lstrip(".") for schema in SCHEMAS}


def listed(text):
    return set(re.findall(r'"([\w.]+)"', text))


def test_every_listed_operator_exists():
    assert listed(TABLE) - DEFINED == set()


def test_every_operator_named_as_quantised_is_listed_so():
    named = {op for op in DEFINED if re.search(r"[Qq]uant|Integer|NBits|Bnb4|\bQ[A-Z]", op)}
    assert len(named) > 40
    assert named - listed(TABLE.partition("// Quantised.")[2]) == set()


def test_every_attribute_of_a_standard_operator_is_known():
    text = (ROOT / "crates/model/src/operators/signatures.rs").read_text().partition("pub fn of(")[2]
    arms = re.findall(r'((?:"[\w.]+"[\s|]*)+)=>\s*\{?\s*\(\s*\w+,\s*"([^"]*)"', text)
    known = {op: set(attributes.split()) for ops, attributes in arms for op in listed(ops)}
    standard = [schema for schema in onnx.defs.get_all_schemas() if not schema.domain and schema.name != "Constant"]
    assert len(standard) > 190
    unknown = {f"{schema.name}.{name}" for schema in standard for name in set(schema.attributes) - known.get(schema.name, set())}
    assert unknown == set()

"""The plugin's Pulumi schema, translated from the JSON Schemas of the specs and signatures."""

import inspect
import json
import re
from typing import Any

from pydantic.json_schema import GenerateJsonSchema, models_json_schema

from pulumi_batchml.components.base import PACKAGE
from pulumi_batchml.components.plugin.descriptions import ARGUMENTS, OUTPUTS
from pulumi_batchml.components.plugin.signature import Signature, signatures
from pulumi_batchml.spec.outputs import SCHEMA_KEY

Schema = dict[str, Any]

ANY = "pulumi.json#/Any"

_LANGUAGES = ("csharp", "go", "java", "nodejs", "python")
_SHORT_FORM = "shortForm"


def package_schema(version: str) -> Schema:
    models = {m for one in signatures().values() for m in (one.spec, one.arguments, one.outputs)}
    _, found = models_json_schema(
        [(model, "validation") for model in models if model], schema_generator=_WithShortForms
    )
    translator = _Translator(found["$defs"])
    resources = {_token(name): translator.resource(name, one) for name, one in signatures().items()}
    return {
        "name": PACKAGE,
        "displayName": PACKAGE,
        "version": version,
        "description": "Batch ML platforms on EKS: gang jobs that start from zero GPU nodes.",
        "license": "Apache-2.0",
        "language": {language: {"respectSchemaVersion": True} for language in _LANGUAGES},
        "resources": resources,
        "types": translator.types,
    }


class _WithShortForms(GenerateJsonSchema):
    def model_schema(self, schema: Any) -> Schema:
        return super().model_schema(schema) | {_SHORT_FORM: schema["cls"].short_form}


class _Translator:
    """Pulumi names every object type and enum, so `types` gathers them on the way."""

    def __init__(self, definitions: dict[str, Schema]) -> None:
        self._definitions = definitions
        self.types: dict[str, Schema] = {}

    def resource(self, name: str, signature: Signature) -> Schema:
        models = [model.__name__ for model in (signature.spec, signature.arguments) if model]
        inputs = {key: one for model in models for key, one in self._properties(model).items()}
        outputs = self._properties(signature.outputs.__name__, is_plain=False)
        for properties, texts in ((inputs, ARGUMENTS), (outputs, OUTPUTS)):
            for key, one in properties.items():
                text = texts.get(f"{name}.{key}") or one["description"] or texts.get(key, "")
                one["description"] = text
        return {
            "isComponent": True,
            "type": "object",
            "description": _prose((inspect.getdoc(signature.component) or "").split("\n\n")[0]),
            "inputProperties": inputs,
            "requiredInputs": [key for model in models for key in self._required(model)],
            "properties": outputs,
            "required": self._required(signature.outputs.__name__),
        }

    def _required(self, model: str) -> list[str]:
        return [*self._definitions[model].get("required", ())]

    def _properties(self, model: str, is_plain: bool = True) -> dict[str, Schema]:
        owner = re.sub("(Spec|Args|Outputs)$", "", model)
        return {
            key: self._type(one, owner + key[0].upper() + key[1:], is_plain)
            | {"description": _description(one)}
            for key, one in self._definitions[model]["properties"].items()
        }

    def _type(self, schema: Schema, name: str, is_plain: bool) -> Schema:
        """`name` is for an enum, which has none in a JSON Schema."""
        is_own_plain = is_plain and not schema.get(SCHEMA_KEY)
        if forms := schema.get("anyOf") or schema.get("oneOf"):
            forms = [one for one in forms if one.get("type") != "null"]
            return _union([self._type(one, name, is_own_plain) for one in forms])
        if "$ref" in schema:
            return self._object(schema["$ref"].rpartition("/")[2], is_own_plain)
        kind = schema.get("type")
        own: Schema = {"type": kind} if kind else {"$ref": ANY}
        if kind == "string" and ("enum" in schema or "const" in schema):
            own = self._enum(name, schema.get("enum") or [schema["const"]])
        elif kind == "array":
            own["items"] = self._type(schema["items"], name, is_own_plain)
        elif kind == "object":
            values = schema["additionalProperties"]
            values = {} if values is True else values
            own["additionalProperties"] = self._type(values, name, is_own_plain)
        return own | _plain(is_own_plain)

    def _object(self, model: str, is_plain: bool) -> Schema:
        definition, properties = self._definitions[model], self._properties(model)
        self.types[_token(model)] = {
            "type": "object",
            "description": _description(definition),
            "properties": properties,
            "required": self._required(model),
        }
        forms = [{"$ref": f"#/types/{_token(model)}"} | _plain(is_plain)]
        if key := definition.get(_SHORT_FORM):
            forms.insert(0, {k: v for k, v in properties[key].items() if k != "description"})
        return _union(forms)

    def _enum(self, name: str, values: list[str]) -> Schema:
        members = [{"name": _member(value), "value": value} for value in values]
        self.types[_token(name)] = {"type": "string", "enum": members}
        return {"$ref": f"#/types/{_token(name)}"}


def _union(forms: list[Schema]) -> Schema:
    flat: list[Schema] = [one for form in forms for one in form.get("oneOf", [form])]
    if len(flat) == 1:
        return flat[0]
    return {"oneOf": flat} | _plain(any(one.get("plain") for one in flat))


def _plain(is_plain: bool) -> Schema:
    return {"plain": True} if is_plain else {}


def _token(name: str) -> str:
    return f"{PACKAGE}:index:{name}"


def _member(value: str) -> str:
    return "".join(word[0].upper() + word[1:] for word in re.findall(r"[^\W_]+", value))


def _description(schema: Schema) -> str:
    """A default is only told: an SDK would send it, and some specs ask whether a key was given."""
    text = _prose(schema.get("description", ""))
    if text and isinstance(default := schema.get("default"), str | int):
        text += f" Unset: `{default if isinstance(default, str) else json.dumps(default)}`."
    if keys := schema.get("propertyNames", {}).get("enum"):
        text += f" The keys are {', '.join(keys)}."
    return text


def _prose(docstring: str) -> str:
    """On one line, and with links that mean something outside docs/."""
    return re.sub(r"\[([^]]+)\]\(([\w#.-]+)\)", r"\1 (docs/\2)", " ".join(docstring.split()))

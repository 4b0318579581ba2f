"""Karmada's Lua VM, imitated in lupa: its bans, its kube library and its conversion to JSON."""

import functools

from kubernetes import utils
from lupa import lua51

from pulumi_batchml.core.kube.objects import dig
from pulumi_batchml.core.kube.quantity import format_quantity, parse_quantity
from pulumi_batchml.core.kube.resources import container_requests, format_resources, largest, total
from pulumi_batchml.integrations.karmada.built_ins import DEPENDENCIES, FUNCTIONS, HEALTH, RETENTION

# Stricter than Karmada in one way: a script may neither set nor read a global of its own.
_SANDBOX = """
local kube, entry = ...
local env = {
  require = function(name) return assert(name == "kube", name) and kube end,
  os = {time = os.time, date = os.date},
}
for name in ("assert error ipairs math next pairs pcall select string table tonumber tostring "
    .. "type unpack"):gmatch("%S+") do
  env[name] = _G[name]
end
string.gsub, string.rep, string.dump = nil, nil, nil
return setmetatable(env, {
  __index = function(_, name) error("no such global: " .. name, 2) end,
  __newindex = function(_, name, value)
    assert(name == entry, "sets the global " .. name)
    rawset(env, name, value)
  end,
})
"""
_LOAD = "local code, env = ...; setfenv(assert(loadstring(code)), env)()"
_REFERENCES = {
    "configMap": ("ConfigMap", "name"),
    "configMapRef": ("ConfigMap", "name"),
    "configMapKeyRef": ("ConfigMap", "name"),
    "secret": ("Secret", "secretName"),
    "secretRef": ("Secret", "name"),
    "secretKeyRef": ("Secret", "name"),
    "imagePullSecrets": ("Secret", "name"),
    "persistentVolumeClaim": ("PersistentVolumeClaim", "claimName"),
}

_lua = lua51.LuaRuntime(register_eval=False, register_builtins=False)
_address = _lua.eval("tostring")


class ScriptError(Exception):
    pass


def run(script, operation, *arguments):
    """What Karmada would make of the script's result."""
    try:
        result = _compiled(script, FUNCTIONS[operation])(*map(_to_lua, arguments))
    except lua51.LuaError as error:
        raise ScriptError(str(error)) from None
    if operation == HEALTH:
        if not isinstance(result, bool):
            raise ScriptError(f"{result!r} is not a boolean")
        return result
    if lua51.lua_type(result) != "table":
        raise ScriptError(f"{result!r} is not a table")
    value = _from_lua(result, arguments if operation == RETENTION else ())
    if operation == DEPENDENCIES:
        distinct = {(one["kind"], one["name"]): one for one in value}
        return [distinct[key] for key in sorted(distinct)]
    return value


@functools.cache
def _compiled(script, function):
    kube = {
        "resourceAdd": lambda *parts: format_quantity(sum(_amount(part) for part in parts)),
        "getResourceQuantity": _units,
        "accuratePodRequirements": lambda template: _to_lua(_requirements(_pod(template))),
        "getPodDependencies": lambda template, at: _to_lua(_dependencies(_pod(template), at)),
    }
    env = _lua.execute(_SANDBOX, _lua.table_from(kube), function)
    _lua.execute(_LOAD, script, env)
    return env[function]


def _to_lua(value):
    if isinstance(value, dict):
        return _lua.table_from({key: _to_lua(item) for key, item in value.items()})
    return _lua.table_from([*map(_to_lua, value)]) if isinstance(value, list) else value


def _from_lua(table, inputs=()):
    """An empty table is deleted, unless one of the inputs has one at that place."""
    empties = sorted(
        (found for value in inputs for found in _empties(value)), key=lambda e: e[1] is dict
    )
    restored, seen = dict(empties), set()

    def convert(value, path):
        if lua51.lua_type(value) != "table":
            return int(value) if isinstance(value, float) and value.is_integer() else value
        if (address := _address(value)) in seen:
            raise ScriptError(f"the table at {path} is referenced twice")
        seen.add(address)
        items = dict(value.items())
        if not items:
            return restored[path]() if path in restored else None
        if all(isinstance(key, str) for key in items):
            fields = {key: convert(item, (*path, key)) for key, item in items.items()}
            return {key: item for key, item in fields.items() if item is not None}
        if set(items) != set(range(1, len(items) + 1)):
            raise ScriptError(f"the table at {path} is sparse, or has mixed keys")
        return [item for key in sorted(items) if (item := convert(items[key], path)) is not None]

    return convert(table, ()) or []


def _empties(value, path=()):
    if value in ({}, []):
        yield path, type(value)
    elif isinstance(value, dict):
        for key, item in value.items():
            yield from _empties(item, (*path, key))
    elif isinstance(value, list):
        for item in value:
            yield from _empties(item, path)


def _units(quantity):
    """Not rounded to thousandths."""
    _amount(quantity)
    return float(utils.parse_quantity(quantity or 0))


def _amount(quantity):
    if not isinstance(quantity, str | None):
        raise ScriptError(f"{quantity!r} is not a string")
    return parse_quantity(quantity or 0)


def _pod(template):
    return dict(_from_lua(template)).get("spec", {})


def _requirements(pod):
    """As Karmada, it takes a native sidecar for any other init container."""
    running = total(map(container_requests, pod.get("containers", ())))
    size = largest([running, *map(container_requests, pod.get("initContainers", ()))])
    required = ("affinity", "nodeAffinity", "requiredDuringSchedulingIgnoredDuringExecution")
    claim = {
        "nodeSelector": pod.get("nodeSelector"),
        "tolerations": pod.get("tolerations"),
        "hardNodeAffinity": dig(pod, *required),
    }
    found = {
        "nodeClaim": {key: value for key, value in claim.items() if value},
        "resourceRequest": format_resources({name: n for name, n in size.items() if n}),
    }
    return {key: value for key, value in found.items() if value} or None


def _dependencies(pod, namespace):
    named = set(_named(pod))
    if (account := pod.get("serviceAccountName") or "default") != "default":
        named.add(("ServiceAccount", account))
    where = {"apiVersion": "v1", "namespace": namespace or "default"}
    return [where | {"kind": kind, "name": name} for kind, name in named] or None


def _named(value, key=None):
    if isinstance(value, list):
        for item in value:
            yield from _named(item, key)
    elif isinstance(value, dict):
        if key in _REFERENCES:
            kind, field = _REFERENCES[key]
            yield kind, value.get(field) or value["name"]
        for inner, item in value.items():
            yield from _named(item, inner)

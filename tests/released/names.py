"""A release's public names with their signatures, and whether today's library still honours them.

Annotations are never compared. A return annotation only says which class to look at next, so a result's class
may be renamed or merged with another as long as its members stay.
"""

import ast
import dataclasses
import functools
import importlib
import inspect
import re
import sys
import textwrap
import typing

_BY_POSITION = ("positional_only", "positional_or_keyword")
_BY_NAME = ("positional_or_keyword", "keyword_only")
_ABSENT = object()
#: Stands for an attribute that only instances have.
_FIELD = object()
#: A fitted model is promised as a detector. Its weights and bookkeeping are not.
_INTERNAL = dict.fromkeys(("PauseModel", "BargeInModel"), ("arrays", "memory", "models", "recipe"))


def describe(reference):
    """Every name in ``reference``, the text of docs/api.md, and the classes that those names lead to."""
    classes, modules = {}, {}
    for section in reference.split("\n## ")[1:]:
        if heading := re.match(r"`([\w.]+)`", section):
            module = importlib.import_module(heading[1])
            cells = " ".join(re.findall(r"^\|([^|]*)\|", section, re.MULTILINE))
            listed = re.findall(r"`(\w+)", cells)
            modules[heading[1]] = {name: _describe(getattr(module, name), classes) for name in listed}
    return {"modules": modules, "classes": dict(sorted(classes.items()))}


def _describe(value, classes):
    if inspect.ismodule(value):
        return {"names": {name: _describe(getattr(value, name), classes) for name in value.__all__}}
    entry = {}
    if callable(value) and not getattr(value, "_is_protocol", False):
        entry["parameters"] = _parameters(value)
    if inspect.isclass(value):
        entry["members"] = _describe_class(value, classes)
        if issubclass(value, Exception):
            entry["caught_as"] = [base.__name__ for base in value.__mro__[1:-1]]
    elif results := _result_classes(value):
        entry["returns"] = [_describe_class(result, classes) for result in results]
    return entry


def _describe_class(cls, classes):
    key = f"{cls.__module__}.{cls.__qualname__}"
    if key not in classes:
        classes[key] = {}
        names = [name for name in _member_names(cls) if name not in _INTERNAL.get(cls.__name__, ())]
        classes[key].update({name: _describe(_member(cls, name), classes) for name in names})
    return key


def _is_ours(cls):
    return inspect.isclass(cls) and cls.__module__.split(".")[0] == "turnlab"


def _member_names(cls):
    """Public methods, properties and fields, and the attributes that methods set on ``self``."""
    found = set()
    for base in filter(_is_ours, cls.__mro__):
        found |= {*vars(base), *inspect.get_annotations(base), *_set_on_self(base)}
    return sorted(name for name in found if not name.startswith("_"))


@functools.cache
def _set_on_self(cls):
    try:
        nodes = ast.walk(ast.parse(textwrap.dedent(inspect.getsource(cls))))
    except OSError:  # A class that was made at run time has no source.
        return set()
    stored = [node for node in nodes if isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Store)]
    return {node.attr for node in stored if ast.unparse(node.value) == "self"}


def _member(cls, name):
    """The member as an instance offers it, so that a method has no ``self``."""
    value = getattr(cls, name, _ABSENT)
    if value is _ABSENT:
        return _FIELD if name in _member_names(cls) else _ABSENT
    if inspect.isfunction(value) and not isinstance(inspect.getattr_static(cls, name), staticmethod):
        return value.__get__(_FIELD)
    return value


def _parameters(function):
    """Each public parameter as three words: its name, its kind, and "required" or "optional"."""
    try:
        parameters = inspect.signature(function).parameters.values()
    except ValueError:  # An exception that takes whatever the built-in one does.
        return ["args var_positional optional"]
    if dataclasses.is_dataclass(function) and [each.name for each in parameters] == ["args", "kwargs"]:
        parameters = _field_parameters(function)
    described = []
    for parameter in parameters:
        kind = parameter.kind.name.lower()
        required = parameter.default is parameter.empty and not kind.startswith("var_")
        if not parameter.name.startswith("_"):
            described.append(f"{parameter.name} {kind} {'required' if required else 'optional'}")
    return described


def _field_parameters(cls):
    """A validating dataclass may wrap its constructor, and then only its fields say what it takes."""
    for field in dataclasses.fields(cls):
        kind = inspect.Parameter.KEYWORD_ONLY if field.kw_only else inspect.Parameter.POSITIONAL_OR_KEYWORD
        required = field.default is field.default_factory is dataclasses.MISSING
        if field.init:
            yield inspect.Parameter(field.name, kind, default=inspect.Parameter.empty if required else None)


def _result_classes(function):
    """turnlab's own classes in the return annotation of a function or property."""
    if isinstance(function, property):
        function = function.fget
    elif isinstance(function, functools.cached_property):
        function = function.func
    if not inspect.isroutine(function):
        return []
    annotation = getattr(function, "__annotations__", {}).get("return")
    return list(dict.fromkeys(_classes_in(annotation, sys.modules.get(function.__module__))))


def _classes_in(annotation, module):
    if isinstance(annotation, typing.ForwardRef):
        annotation = annotation.__forward_arg__
    if isinstance(annotation, str):
        for name in re.findall(r"\w+", annotation):
            yield from _classes_named(name, module)
    elif isinstance(annotation, typing.TypeVar):
        yield from _classes_in(annotation.__bound__, module)
    else:
        yield from filter(_is_ours, [typing.get_origin(annotation) or annotation])
        for argument in typing.get_args(annotation):
            yield from _classes_in(argument, module)


def _classes_named(name, module):
    """A name that is imported only for type checking is looked for in all of turnlab."""
    if hasattr(module, name):
        return _classes_in(getattr(module, name), module)
    loaded = [each for key, each in list(sys.modules.items()) if key.startswith("turnlab.")]
    return filter(_is_ours, (vars(each).get(name) for each in loaded))


def breaks(recorded):
    """Each way in which today's library would fail a program that was written against ``recorded``."""
    comparison, found = _Comparison(recorded["classes"]), []
    for name, entries in recorded["modules"].items():
        try:
            found += comparison.names(name, entries, importlib.import_module(name))
        except ImportError as error:
            found.append(f"{name} cannot be imported: {error}")
    return list(dict.fromkeys(found))


class _Comparison:
    def __init__(self, classes):
        self._classes, self._compared = classes, {}

    def names(self, path, entries, module):
        for name, entry in entries.items():
            yield from self._value(f"{path}.{name}", entry, getattr(module, name, _ABSENT))

    def _value(self, path, entry, value):
        if value is _ABSENT:
            yield f"{path} is gone"
            return
        yield from self.names(path, entry.get("names", {}), value)
        if "parameters" in entry:
            if not callable(value):
                yield f"{path} can no longer be called"
                return
            yield from (f"{path}: {why}" for why in _call_breaks(entry["parameters"], _parameters(value)))
        elif "members" not in entry and inspect.ismethod(value):
            yield f"{path} was an attribute and is now a method"
        for base in entry.get("caught_as", []):
            if base not in [each.__name__ for each in value.__mro__]:
                yield f"{path} is no longer a {base}"
        if "members" in entry:
            classes = [value] if inspect.isclass(value) else _result_classes(value)
            yield from self._closest(path, entry["members"], classes)
        if value is not _FIELD:
            for key in entry.get("returns", []):
                yield from self._closest(f"{path}()", key, _result_classes(value))

    def _closest(self, path, key, classes):
        if not classes:
            return [f"{path} gave a {key}, and its return annotation now names no class of turnlab"]
        return min((self._members(key, cls) for cls in classes), key=len)

    def _members(self, key, cls):
        path = key.rpartition(".")[2]
        if (key, cls) not in self._compared:
            self._compared[key, cls] = []  # A method may return its own class.
            self._compared[key, cls] = [
                why
                for name, entry in self._classes[key].items()
                for why in self._value(f"{path}.{name}", entry, _member(cls, name))
            ]
        return self._compared[key, cls]


def _call_breaks(before, after):
    old, new = ({name: rest for name, *rest in map(str.split, each)} for each in (before, after))
    old_order, new_order = (
        [name for name, (kind, _) in each.items() if kind in _BY_POSITION] for each in (old, new)
    )
    new_kinds = {kind for kind, _ in new.values()}
    for name, (kind, _) in old.items():
        if kind.startswith("var_"):
            if kind not in new_kinds:
                yield f"it no longer takes any number of {name}"
        elif kind in _BY_NAME and new.get(name, [None])[0] not in _BY_NAME:
            yield f"the parameter {name} is gone"
        elif kind in _BY_POSITION:
            place = old_order.index(name)
            if new_order[place : place + 1] != [name]:
                yield f"the parameter {name} is no longer at position {place + 1}"
    for name, (_, need) in new.items():
        if need == "required" and old.get(name, [None, None])[1] != "required":
            yield f"the parameter {name} is newly required"

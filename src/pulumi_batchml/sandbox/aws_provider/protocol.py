"""The few messages of Terraform's plugin protocol 5 that we use, and gRPC's error status."""

from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory

# Each field is `type name number`, and `*` repeats it. Protobuf skips the fields left out.
_MESSAGES = {
    "Empty": "",
    "Value": "bytes msgpack 1",
    "Step": "string attribute 1, string key 2, int64 index 3",
    "Path": "*Step steps 1",
    "Diagnostic": "int32 severity 1, string summary 2, string detail 3, Path path 4",
    "Attribute": "string name 1, bytes type 2, bool required 4, bool optional 5, "
    "bool computed 6, bool sensitive 7",
    "NestedBlock": "string name 1, Block block 2, int32 nesting 3, int64 max_items 5",
    "Block": "*Attribute attributes 2, *NestedBlock blocks 3",
    "Schema": "Block block 2",
    # Kept as bytes, since a program uses a few of some two thousand.
    "NamedSchema": "string name 1, bytes schema 2",
    "Schemas": "bytes provider 1, *NamedSchema resources 2, *NamedSchema data_sources 3",
    "Configure": "Value config 2",
    "Configured": "*Diagnostic diagnostics 1",
    "TypedConfig": "string type 1, Value config 2",
    "Validated": "*Diagnostic diagnostics 1",
    "Plan": "string type 1, Value prior 2, Value proposed 3, Value config 4, bytes private 5",
    "Planned": "Value state 1, *Path replaces 2, bytes private 3, *Diagnostic diagnostics 4",
    "Apply": "string type 1, Value prior 2, Value planned 3, Value config 4, bytes private 5",
    "Applied": "Value state 1, bytes private 2, *Diagnostic diagnostics 3",
    "Read": "string type 1, Value state 2, bytes private 3",
    "Found": "Value state 1, *Diagnostic diagnostics 2, bytes private 3",
    "Detail": "string type_url 1, bytes value 2",
    "Status": "int32 code 1, string message 2, *Detail details 3",
}

METHODS = {
    "GetSchema": ("Empty", "Schemas"),
    "Configure": ("Configure", "Configured"),
    "ValidateResourceTypeConfig": ("TypedConfig", "Validated"),
    "ValidateDataSourceConfig": ("TypedConfig", "Validated"),
    "PlanResourceChange": ("Plan", "Planned"),
    "ApplyResourceChange": ("Apply", "Applied"),
    "ReadResource": ("Read", "Found"),
    "ReadDataSource": ("TypedConfig", "Found"),
    "Stop": ("Empty", "Empty"),
}
"""The request and the reply of each."""


def _message_classes() -> dict[str, Any]:
    file = descriptor_pb2.FileDescriptorProto(name="terraform.proto", syntax="proto3")
    for name, fields in _MESSAGES.items():
        message = file.message_type.add(name=name)
        for written, field_name, number in map(str.split, filter(None, fields.split(","))):
            kind = written.removeprefix("*")
            field = message.field.add(name=field_name, number=int(number))
            field.label = field.LABEL_OPTIONAL if kind == written else field.LABEL_REPEATED
            if kind in _MESSAGES:
                field.type, field.type_name = field.TYPE_MESSAGE, f".{kind}"
            else:
                field.type = getattr(field, f"TYPE_{kind.upper()}")
    return dict(message_factory.GetMessages([file], descriptor_pool.DescriptorPool()))


MESSAGES = _message_classes()

from google.protobuf.internal import containers as _containers
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from collections.abc import Iterable as _Iterable, Mapping as _Mapping
from typing import ClassVar as _ClassVar, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor

class Empty(_message.Message):
    __slots__ = ()
    def __init__(self) -> None: ...

class GroupId(_message.Message):
    __slots__ = ("id",)
    ID_FIELD_NUMBER: _ClassVar[int]
    id: str
    def __init__(self, id: _Optional[str] = ...) -> None: ...

class Group(_message.Message):
    __slots__ = ("id", "min_size", "max_size")
    ID_FIELD_NUMBER: _ClassVar[int]
    MIN_SIZE_FIELD_NUMBER: _ClassVar[int]
    MAX_SIZE_FIELD_NUMBER: _ClassVar[int]
    id: str
    min_size: int
    max_size: int
    def __init__(self, id: _Optional[str] = ..., min_size: _Optional[int] = ..., max_size: _Optional[int] = ...) -> None: ...

class Groups(_message.Message):
    __slots__ = ("groups",)
    GROUPS_FIELD_NUMBER: _ClassVar[int]
    groups: _containers.RepeatedCompositeFieldContainer[Group]
    def __init__(self, groups: _Optional[_Iterable[_Union[Group, _Mapping]]] = ...) -> None: ...

class NodeRef(_message.Message):
    __slots__ = ("provider_id", "name", "labels", "annotations")
    class LabelsEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: str
        def __init__(self, key: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...
    class AnnotationsEntry(_message.Message):
        __slots__ = ("key", "value")
        KEY_FIELD_NUMBER: _ClassVar[int]
        VALUE_FIELD_NUMBER: _ClassVar[int]
        key: str
        value: str
        def __init__(self, key: _Optional[str] = ..., value: _Optional[str] = ...) -> None: ...
    PROVIDER_ID_FIELD_NUMBER: _ClassVar[int]
    NAME_FIELD_NUMBER: _ClassVar[int]
    LABELS_FIELD_NUMBER: _ClassVar[int]
    ANNOTATIONS_FIELD_NUMBER: _ClassVar[int]
    provider_id: str
    name: str
    labels: _containers.ScalarMap[str, str]
    annotations: _containers.ScalarMap[str, str]
    def __init__(self, provider_id: _Optional[str] = ..., name: _Optional[str] = ..., labels: _Optional[_Mapping[str, str]] = ..., annotations: _Optional[_Mapping[str, str]] = ...) -> None: ...

class GroupForNodeRequest(_message.Message):
    __slots__ = ("node",)
    NODE_FIELD_NUMBER: _ClassVar[int]
    node: NodeRef
    def __init__(self, node: _Optional[_Union[NodeRef, _Mapping]] = ...) -> None: ...

class GroupForNode(_message.Message):
    __slots__ = ("group",)
    GROUP_FIELD_NUMBER: _ClassVar[int]
    group: Group
    def __init__(self, group: _Optional[_Union[Group, _Mapping]] = ...) -> None: ...

class TargetSize(_message.Message):
    __slots__ = ("size",)
    SIZE_FIELD_NUMBER: _ClassVar[int]
    size: int
    def __init__(self, size: _Optional[int] = ...) -> None: ...

class Instance(_message.Message):
    __slots__ = ("id", "status")
    class Error(_message.Message):
        __slots__ = ("code", "message")
        CODE_FIELD_NUMBER: _ClassVar[int]
        MESSAGE_FIELD_NUMBER: _ClassVar[int]
        code: str
        message: str
        def __init__(self, code: _Optional[str] = ..., message: _Optional[str] = ...) -> None: ...
    class Status(_message.Message):
        __slots__ = ("state", "error")
        STATE_FIELD_NUMBER: _ClassVar[int]
        ERROR_FIELD_NUMBER: _ClassVar[int]
        state: int
        error: Instance.Error
        def __init__(self, state: _Optional[int] = ..., error: _Optional[_Union[Instance.Error, _Mapping]] = ...) -> None: ...
    ID_FIELD_NUMBER: _ClassVar[int]
    STATUS_FIELD_NUMBER: _ClassVar[int]
    id: str
    status: Instance.Status
    def __init__(self, id: _Optional[str] = ..., status: _Optional[_Union[Instance.Status, _Mapping]] = ...) -> None: ...

class Instances(_message.Message):
    __slots__ = ("instances",)
    INSTANCES_FIELD_NUMBER: _ClassVar[int]
    instances: _containers.RepeatedCompositeFieldContainer[Instance]
    def __init__(self, instances: _Optional[_Iterable[_Union[Instance, _Mapping]]] = ...) -> None: ...

class Resize(_message.Message):
    __slots__ = ("delta", "id")
    DELTA_FIELD_NUMBER: _ClassVar[int]
    ID_FIELD_NUMBER: _ClassVar[int]
    delta: int
    id: str
    def __init__(self, delta: _Optional[int] = ..., id: _Optional[str] = ...) -> None: ...

class Deletion(_message.Message):
    __slots__ = ("nodes", "id")
    NODES_FIELD_NUMBER: _ClassVar[int]
    ID_FIELD_NUMBER: _ClassVar[int]
    nodes: _containers.RepeatedCompositeFieldContainer[NodeRef]
    id: str
    def __init__(self, nodes: _Optional[_Iterable[_Union[NodeRef, _Mapping]]] = ..., id: _Optional[str] = ...) -> None: ...

class TemplateReply(_message.Message):
    __slots__ = ("old_node", "node")
    OLD_NODE_FIELD_NUMBER: _ClassVar[int]
    NODE_FIELD_NUMBER: _ClassVar[int]
    old_node: bytes
    node: bytes
    def __init__(self, old_node: _Optional[bytes] = ..., node: _Optional[bytes] = ...) -> None: ...

class Options(_message.Message):
    __slots__ = ("utilization_threshold", "gpu_utilization_threshold", "old_unneeded_time", "old_unready_time", "old_provision_time", "zero_or_max", "ignore_daemon_utilization", "unneeded_time", "unready_time", "provision_time")
    class Nanoseconds(_message.Message):
        __slots__ = ("count",)
        COUNT_FIELD_NUMBER: _ClassVar[int]
        count: int
        def __init__(self, count: _Optional[int] = ...) -> None: ...
    class Duration(_message.Message):
        __slots__ = ("seconds", "nanos")
        SECONDS_FIELD_NUMBER: _ClassVar[int]
        NANOS_FIELD_NUMBER: _ClassVar[int]
        seconds: int
        nanos: int
        def __init__(self, seconds: _Optional[int] = ..., nanos: _Optional[int] = ...) -> None: ...
    UTILIZATION_THRESHOLD_FIELD_NUMBER: _ClassVar[int]
    GPU_UTILIZATION_THRESHOLD_FIELD_NUMBER: _ClassVar[int]
    OLD_UNNEEDED_TIME_FIELD_NUMBER: _ClassVar[int]
    OLD_UNREADY_TIME_FIELD_NUMBER: _ClassVar[int]
    OLD_PROVISION_TIME_FIELD_NUMBER: _ClassVar[int]
    ZERO_OR_MAX_FIELD_NUMBER: _ClassVar[int]
    IGNORE_DAEMON_UTILIZATION_FIELD_NUMBER: _ClassVar[int]
    UNNEEDED_TIME_FIELD_NUMBER: _ClassVar[int]
    UNREADY_TIME_FIELD_NUMBER: _ClassVar[int]
    PROVISION_TIME_FIELD_NUMBER: _ClassVar[int]
    utilization_threshold: float
    gpu_utilization_threshold: float
    old_unneeded_time: Options.Nanoseconds
    old_unready_time: Options.Nanoseconds
    old_provision_time: Options.Nanoseconds
    zero_or_max: bool
    ignore_daemon_utilization: bool
    unneeded_time: Options.Duration
    unready_time: Options.Duration
    provision_time: Options.Duration
    def __init__(self, utilization_threshold: _Optional[float] = ..., gpu_utilization_threshold: _Optional[float] = ..., old_unneeded_time: _Optional[_Union[Options.Nanoseconds, _Mapping]] = ..., old_unready_time: _Optional[_Union[Options.Nanoseconds, _Mapping]] = ..., old_provision_time: _Optional[_Union[Options.Nanoseconds, _Mapping]] = ..., zero_or_max: _Optional[bool] = ..., ignore_daemon_utilization: _Optional[bool] = ..., unneeded_time: _Optional[_Union[Options.Duration, _Mapping]] = ..., unready_time: _Optional[_Union[Options.Duration, _Mapping]] = ..., provision_time: _Optional[_Union[Options.Duration, _Mapping]] = ...) -> None: ...

class OptionsRequest(_message.Message):
    __slots__ = ("id", "defaults")
    ID_FIELD_NUMBER: _ClassVar[int]
    DEFAULTS_FIELD_NUMBER: _ClassVar[int]
    id: str
    defaults: Options
    def __init__(self, id: _Optional[str] = ..., defaults: _Optional[_Union[Options, _Mapping]] = ...) -> None: ...

class OptionsReply(_message.Message):
    __slots__ = ("options",)
    OPTIONS_FIELD_NUMBER: _ClassVar[int]
    options: Options
    def __init__(self, options: _Optional[_Union[Options, _Mapping]] = ...) -> None: ...

class Timestamp(_message.Message):
    __slots__ = ("seconds",)
    SECONDS_FIELD_NUMBER: _ClassVar[int]
    seconds: int
    def __init__(self, seconds: _Optional[int] = ...) -> None: ...

class NodePriceRequest(_message.Message):
    __slots__ = ("node", "old_start", "old_end", "start", "end")
    NODE_FIELD_NUMBER: _ClassVar[int]
    OLD_START_FIELD_NUMBER: _ClassVar[int]
    OLD_END_FIELD_NUMBER: _ClassVar[int]
    START_FIELD_NUMBER: _ClassVar[int]
    END_FIELD_NUMBER: _ClassVar[int]
    node: NodeRef
    old_start: Timestamp
    old_end: Timestamp
    start: Timestamp
    end: Timestamp
    def __init__(self, node: _Optional[_Union[NodeRef, _Mapping]] = ..., old_start: _Optional[_Union[Timestamp, _Mapping]] = ..., old_end: _Optional[_Union[Timestamp, _Mapping]] = ..., start: _Optional[_Union[Timestamp, _Mapping]] = ..., end: _Optional[_Union[Timestamp, _Mapping]] = ...) -> None: ...

class PodPriceRequest(_message.Message):
    __slots__ = ("old_pod", "old_start", "old_end", "pod", "start", "end")
    OLD_POD_FIELD_NUMBER: _ClassVar[int]
    OLD_START_FIELD_NUMBER: _ClassVar[int]
    OLD_END_FIELD_NUMBER: _ClassVar[int]
    POD_FIELD_NUMBER: _ClassVar[int]
    START_FIELD_NUMBER: _ClassVar[int]
    END_FIELD_NUMBER: _ClassVar[int]
    old_pod: bytes
    old_start: Timestamp
    old_end: Timestamp
    pod: bytes
    start: Timestamp
    end: Timestamp
    def __init__(self, old_pod: _Optional[bytes] = ..., old_start: _Optional[_Union[Timestamp, _Mapping]] = ..., old_end: _Optional[_Union[Timestamp, _Mapping]] = ..., pod: _Optional[bytes] = ..., start: _Optional[_Union[Timestamp, _Mapping]] = ..., end: _Optional[_Union[Timestamp, _Mapping]] = ...) -> None: ...

class Price(_message.Message):
    __slots__ = ("price",)
    PRICE_FIELD_NUMBER: _ClassVar[int]
    price: float
    def __init__(self, price: _Optional[float] = ...) -> None: ...

class GpuLabel(_message.Message):
    __slots__ = ("label",)
    LABEL_FIELD_NUMBER: _ClassVar[int]
    label: str
    def __init__(self, label: _Optional[str] = ...) -> None: ...

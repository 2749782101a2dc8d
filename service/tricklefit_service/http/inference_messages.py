"""The JSON messages of the Open Inference Protocol, under the names that it gives them."""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field, StrictBool, StrictInt, TypeAdapter, WithJsonSchema

from tricklefit.values import Label

Datatype = Literal[
    "BOOL", "UINT8", "UINT16", "UINT32", "UINT64", "INT8", "INT16", "INT32", "INT64",
    "FP16", "FP32", "FP64", "BYTES",
]  # fmt: skip
Size = Annotated[StrictInt, Field(ge=0, lt=2**31)]
# Checked against the tensor's datatype later, which is faster and names the fault better.
Element = Annotated[Any, WithJsonSchema(TypeAdapter(Label | list[Label | None] | None).json_schema())]

JSON_LENGTH_HEADER = "inference-header-content-length"
"""In the binary extension: the length of the JSON that the tensors' bytes follow."""


class InputParameters(BaseModel):
    binary_data_size: Size | None = None


class RequestInput(BaseModel):
    name: str
    shape: list[Size] = Field(max_length=2)
    datatype: Datatype
    parameters: InputParameters | None = None
    data: list[Element] | None = Field(None, description="Row by row, flat or nested. Null means missing.")


class OutputParameters(BaseModel):
    binary_data: StrictBool | None = None
    classification: StrictInt | None = Field(None, description="Triton's own, which is refused.")


class RequestOutput(BaseModel):
    name: str
    parameters: OutputParameters | None = None


class InferenceRequest(BaseModel):
    id: str | None = Field(None, max_length=1024, description="Repeated in the reply.")
    parameters: dict[str, bool | int | float | str | None] | None = Field(
        None, description="Options of `/predict`, and `binary_data_output`."
    )
    inputs: list[RequestInput] = Field(min_length=1)
    outputs: list[RequestOutput] | None = None


class TensorMetadata(BaseModel):
    name: str
    datatype: Datatype
    shape: list[int]


class ResponseOutput(TensorMetadata):
    parameters: InputParameters | None = None
    data: list[float | str | None] | None = None


class ResponseParameters(BaseModel):
    position: int


class InferenceResponse(BaseModel):
    model_name: str
    id: str | None = None
    parameters: ResponseParameters
    outputs: list[ResponseOutput]


class InferenceError(BaseModel):
    error: str
    code: str


class ServerMetadata(BaseModel):
    name: str
    version: str
    extensions: list[str]


class ModelMetadata(BaseModel):
    name: str
    platform: str
    inputs: list[TensorMetadata]
    outputs: list[TensorMetadata]


class ServerLive(BaseModel):
    live: bool


class ServerReady(BaseModel):
    ready: bool


class ModelReady(ServerReady):
    name: str

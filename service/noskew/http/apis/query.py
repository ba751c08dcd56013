"""The query parameters of a model's routes. An unknown one may be a typo, so it is refused."""

from fastapi import Request
from fastapi.exceptions import RequestValidationError
from pydantic import BaseModel, Field, ValidationError

from noskew.errors import Finding, InvalidInput, shown


class VersionQuery(BaseModel, extra="forbid"):
    version: str | None = Field(None, min_length=1, description="A number or a label.")


class ScoringQuery(VersionQuery):
    lenient: bool = Field(
        False,
        description="Answer missing values and categories that training never saw, with a warning.",
    )
    trial: bool = Field(
        False, description="Keep the rows out of drift, the log and shadow traffic."
    )


class InvalidQuery(InvalidInput):
    @classmethod
    def of(cls, error: RequestValidationError | ValidationError) -> "InvalidQuery":
        findings = []
        for problem in error.errors():
            name = shown(str(problem["loc"][-1]))[1:-1]
            if problem["type"] == "extra_forbidden":
                message = "is not a query parameter of this route; /docs lists them"
            elif problem["input"] == "":
                message = "is an empty query parameter: give it a value, or leave it out"
            else:
                message = f"is a query parameter, and {problem['msg'].replace('Input', 'it', 1)}"
            findings.append(Finding((), name, "invalid_query", message))
        return cls(findings)


def read_query(request: Request, model: type[ScoringQuery]) -> ScoringQuery:
    """FastAPI's own reading of a query model would be half of the cost of a predict route."""
    try:
        return model.model_validate(dict(request.query_params))
    except ValidationError as error:
        raise InvalidQuery.of(error) from None


def asked_version(request: Request) -> str | None:
    """The version or label that the path or the query names."""
    in_path = [
        request.path_params[key] for key in ("number", "label") if key in request.path_params
    ]
    asked = {*in_path, *request.query_params.getlist("version")}
    if len(asked) > 1:
        raise InvalidQuery(
            [Finding((), "version", "invalid_query", "is given twice, with different values")]
        )
    return asked.pop() if asked else None

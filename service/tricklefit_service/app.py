"""Puts the app together."""

from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from importlib.metadata import version

from fastapi import FastAPI
from starlette.types import ASGIApp, Lifespan

from tricklefit.settings import Settings
from tricklefit_service import dashboard
from tricklefit_service.context import Service
from tricklefit_service.http import openapi
from tricklefit_service.http.problems import handle_framework_errors
from tricklefit_service.http.sub_path import prefix_of
from tricklefit_service.middleware import RequestMiddleware
from tricklefit_service.routes import (
    inspect,
    keys,
    life_cycle,
    models,
    open_inference,
    predictions,
    reports,
    samples,
    stream,
    system,
    trials,
)

ROUTE_MODULES = (
    models,
    samples,
    trials,
    stream,
    predictions,
    open_inference,
    reports,
    life_cycle,
    inspect,
    keys,
    system,
    dashboard,
)
DIRECT_ENDPOINTS = (samples.add_samples, samples.add_labels, predictions.predict)


def create_app(settings: Settings, on_start: Callable[[Service], None] = lambda _: None) -> ASGIApp:
    @asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[dict[str, Service]]:
        on_start(service := Service(settings))
        async with service.running():
            yield {"service": service}

    routes = [route for module in ROUTE_MODULES for route in module.router.routes]
    return RequestMiddleware(create_api(lifespan), routes, DIRECT_ENDPOINTS, prefix_of(settings))


def create_api(lifespan: Lifespan[FastAPI] | None = None) -> FastAPI:
    api = FastAPI(
        title="Tricklefit",
        summary="Models that keep learning from a stream of labelled samples.",
        version=version("tricklefit"),
        # Relative to the document, so that the reference's own requests also work under a sub-path.
        servers=[{"url": "."}],
        lifespan=lifespan,
        docs_url=None,
        redoc_url=None,
        redirect_slashes=False,
        generate_unique_id_function=lambda route: route.name,
        separate_input_output_schemas=False,
    )
    for module in ROUTE_MODULES:
        api.include_router(module.router)
    handle_framework_errors(api)
    openapi.complete(api)
    return api

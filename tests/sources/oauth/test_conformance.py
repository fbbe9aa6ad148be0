"""The OAuth client scenarios of the protocol's own suite."""

import json
import os
import subprocess
import time

import httpx2
import pytest

from tests.server.mcp.clients import node_program
from tests.server.mcp.test_conformance import HAND_OVER
from tests.sources.oauth.protected import log_in
from tests.sources.upstreams import open_gateway
from tests.support import eventually
from toolcrib import Principal, ToolcribError

ANN = Principal("ann")

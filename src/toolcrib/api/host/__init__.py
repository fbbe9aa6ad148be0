"""All that the server and the command line know of the engine, the policy and the store.

`Host` is the way in. The other names are the values that it takes and gives, and the work on a store that
no registry has open.
"""

from toolcrib.api.host.host import Host as Host
from toolcrib.api.host.reach import MOST_COUNTED as MOST_COUNTED
from toolcrib.api.host.reach import Reach as Reach
from toolcrib.api.host.views import StoredCall as StoredCall
from toolcrib.engine.backend import not_found as not_found
from toolcrib.engine.call.outcomes import store_unreachable as store_unreachable
from toolcrib.engine.call.results import RESULT_TOOL as RESULT_TOOL
from toolcrib.engine.catalog.catalog import Catalog as Catalog
from toolcrib.engine.runtime import Runtime as Runtime
from toolcrib.engine.stored.calls import Pause as Pause
from toolcrib.engine.stored.calls import pause_of as pause_of
from toolcrib.engine.stored.editing import Forecast as Forecast
from toolcrib.engine.stored.editing import differing as differing
from toolcrib.policy.entries import KINDS as KINDS
from toolcrib.policy.entries import Entry as Entry
from toolcrib.policy.quotas import plain as plain
from toolcrib.policy.visibility import Hidden as Hidden
from toolcrib.store.audit_log import Filters as Filters
from toolcrib.store.backups import back_up as back_up
from toolcrib.store.backups import mark_restored as mark_restored
from toolcrib.store.backups import restore as restore
from toolcrib.store.backups import take_over as take_over
from toolcrib.store.db.signing import key_bytes as key_bytes
from toolcrib.store.feed import Change as Change
from toolcrib.store.feed import Changes as Changes
from toolcrib.store.identity.accounts import CONFIRMED_SECONDS as CONFIRMED_SECONDS
from toolcrib.store.identity.accounts import Account as Account
from toolcrib.store.identity.accounts import Accounts as Accounts
from toolcrib.store.identity.accounts import Link as Link
from toolcrib.store.identity.accounts import folded as folded
from toolcrib.store.identity.keys import SECRET_PREFIX as SECRET_PREFIX
from toolcrib.store.identity.keys import Keys as Keys
from toolcrib.store.identity.keys import key_data as key_data
from toolcrib.store.log.chains import Checkpoint as Checkpoint
from toolcrib.store.log.counts import FAILED as FAILED
from toolcrib.store.log.counts import OUTCOMES as OUTCOMES
from toolcrib.store.log.counts import CallFilter as CallFilter
from toolcrib.store.log.counts import Counts as Counts
from toolcrib.store.log.events import AuditEvent as AuditEvent
from toolcrib.store.log.names import NameMatch as NameMatch
from toolcrib.store.log.records import Record as Record
from toolcrib.store.log.records import Told as Told
from toolcrib.store.log.records import Verdict as Verdict
from toolcrib.store.log.records import first_id_at as first_id_at
from toolcrib.store.log.records import parsed as parsed
from toolcrib.store.log.records import time_of as time_of
from toolcrib.store.log.searching import UNSETTLED as UNSETTLED
from toolcrib.store.principals import ACCOUNT_PREFIX as ACCOUNT_PREFIX
from toolcrib.store.principals import KEY_PREFIX as KEY_PREFIX
from toolcrib.store.principals import TOKEN_PREFIX as TOKEN_PREFIX
from toolcrib.store.principals import described as described
from toolcrib.store.rekeying import change_key as change_key
from toolcrib.store.suspensions import Suspension as Suspension
from toolcrib.tools.definitions.tool import no_such_tool as no_such_tool

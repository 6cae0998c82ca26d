"""The three papers' experiments."""

from abstain.study.protocols.base import Protocol
from abstain.study.protocols.degre import DegreProtocol
from abstain.study.protocols.doctor import DoctorProtocol
from abstain.study.protocols.gini import GiniProtocol
from abstain.study.settings import Study


def protocol_of(study: Study) -> Protocol:
    if study.protocol == "gini":
        return GiniProtocol(study.gini)
    return DoctorProtocol(study.doctor) if study.protocol == "doctor" else DegreProtocol(study.degre)

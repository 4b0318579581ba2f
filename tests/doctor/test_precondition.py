"""What a preview and an update ask of the account. Pulumi's engine is mocked, and AWS is moto."""

import json

import pulumi
import pytest

from pulumi_batchml.components import account_precondition, state
from pulumi_batchml.core.kube.objects import merge_patch
from pulumi_batchml.core.model.late import sketch
from pulumi_batchml.errors import BatchmlError
from pulumi_batchml.plan.render.platform import render_platform
from pulumi_batchml.sandbox.processes import free_port
from tests.doctor.conftest import ssm
from tests.doctor.test_account import RESERVATION, RESERVED, error
from tests.doctor.test_reservations import BLOCKS, block
from tests.support.builders import spec
from tests.support.mocks import ACCOUNT, Cloud, Recorder

NEW = {"cluster": {"mode": "create", "name": "new"}, "karpenter": None}
WRONG_IMAGE = {"ami": "al2023@v20260301"}
SSO_ROLE = f"arn:aws:iam::{ACCOUNT}:role/aws-reserved/sso.amazonaws.com/AWSReservedSSO_ml_0a"
SSO_CALLER = f"arn:aws:sts::{ACCOUNT}:assumed-role/AWSReservedSSO_ml_0a/me@example.com"
ASSUMES = {"aws:assumeRoles": json.dumps([{"roleArn": SSO_ROLE}])}


@pytest.fixture
def deploy(clinic, monkeypatch):
    """Returns the warnings. `provider` is the caller that the AWS provider says it is."""
    monkeypatch.setattr(account_precondition, "is_mocked", lambda: False)
    clinic.replies["DescribeCapacityReservations"] = {"CapacityReservations": []}

    def run(*patches, preview=False, settings=None, provider=None, explicit=False):
        warnings = []
        monkeypatch.setattr(pulumi.log, "warn", lambda text, *_: warnings.append(text))
        monkeypatch.setenv("PULUMI_CONFIG", json.dumps(settings or {}))

        class Provider(Cloud):
            def call(self, args):
                if provider is None:
                    return {}, [("", "no valid credential sources")]
                return {"arn": provider, "region": "us-west-2"}

        def program():
            merged = {}
            for patch in (one() if callable(one) else one for one in patches):
                merged = merge_patch(merged, patch) | {k: v for k, v in patch.items() if v is None}
            platform = spec(merged)
            own = [pulumi.ProviderResource("aws", "own")] if explicit else []
            options = pulumi.ResourceOptions(providers=own)
            owner = pulumi.ComponentResource("test:index:Owner", "ml", opts=options)
            plan = render_platform(platform, {})
            account_precondition.account_is_ready(platform, plan, owner, state.read_state())

        Recorder(preview=preview, cloud=Provider).run(program)
        return warnings

    return run


def state_of(patch):
    """As `pulumi stack export` lists the platform's objects."""
    objects = render_platform(spec(patch), {}).objects()
    token = "kubernetes:{apiVersion}:{kind}".format_map
    return lambda: [{"type": token(obj), "inputs": sketch(obj)} for obj in objects]


def test_a_ready_account_passes_in_silence(clinic, deploy):
    clinic.replies["DescribeCapacityReservations"] = {"CapacityReservations": [RESERVATION]}
    assert deploy(NEW, RESERVED, {"cluster": {"admins": [SSO_ROLE]}}) == []


@pytest.mark.parametrize("preview", [True, False])
def test_a_new_cluster_is_refused_with_every_fault_at_once(clinic, deploy, preview):
    clinic.replies["GetCallerIdentity"] = {"Arn": SSO_CALLER}
    member = {"teams": {"vision": {"groups": [SSO_ROLE]}}}
    with pytest.raises(pulumi.RunError) as refusal:
        deploy(NEW, WRONG_IMAGE, RESERVED, member, preview=preview)
    for text in (
        "no node image al2023@v20260301",
        "no reservation cr-0a in us-west-2, so pool h100 would buy on-demand p5.48xlarge",
        "fix: remove it from teams.vision.groups",
    ):
        assert text in str(refusal.value)


def test_a_block_that_has_not_begun_is_only_a_warning(clinic, deploy):
    listed = [block("cr-0a", 16, -1, 10), block("cr-0b", 16, 10, 20)]
    clinic.replies["DescribeCapacityReservations"] = {"CapacityReservations": listed}
    (warning,) = deploy(NEW, BLOCKS)
    assert "cr-0b is scheduled" in warning


@pytest.mark.parametrize("fault", ["credentials", "rights", "network", "profile", "mfa"])
def test_what_cannot_be_asked_is_one_warning(clinic, deploy, monkeypatch, tmp_path, fault):
    clinic.replies = {"*": error("AccessDenied")} if fault == "rights" else {}
    if fault == "credentials":
        monkeypatch.delenv("AWS_ACCESS_KEY_ID")
    if fault == "network":
        monkeypatch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{free_port()}")
    (file := tmp_path / "config").write_text(f"[profile mfa]\nrole_arn={SSO_ROLE}\nmfa_serial=1\n")
    monkeypatch.setenv("AWS_CONFIG_FILE", str(file))
    settings = {"aws:profile": fault} if fault in ("profile", "mfa") else {}
    (warning,) = deploy(NEW, WRONG_IMAGE, RESERVED, settings=settings)
    assert warning.startswith("could not check")
    assert ("MFA" in warning) == (fault == "mfa")
    assert fault == "rights" or len(clinic.operations) <= 1


def test_the_region_is_the_providers(deploy, monkeypatch):
    monkeypatch.setenv("AWS_REGION", "eu-west-1")
    with pytest.raises(pulumi.RunError, match="eu-west-1 has no node image"):
        deploy(NEW, WRONG_IMAGE)
    with pytest.raises(pulumi.RunError, match="us-east-2 has no node image"):
        deploy(NEW, WRONG_IMAGE, settings={"aws:region": "us-east-2"})


@pytest.mark.parametrize("own", [{"settings": ASSUMES}, {"explicit": True}])
def test_a_provider_with_its_own_credentials_says_who_deploys(clinic, deploy, own):
    admin = {"cluster": {"admins": [SSO_ROLE]}}
    with pytest.raises(pulumi.RunError, match=r"remove it from cluster\.admins"):
        deploy(NEW, admin, provider=SSO_CALLER, **own)

    elsewhere = SSO_CALLER.replace(ACCOUNT, "111122223333")
    (warning,) = deploy(NEW, RESERVED, provider=elsewhere, **own)
    assert "the provider acts in 111122223333" in warning
    (warning,) = deploy(NEW, RESERVED, provider=None, **own)
    assert "the AWS provider did not say who it is" in warning


def test_nothing_is_asked_offline_under_mocks_or_of_the_sandbox(clinic, deploy, monkeypatch):
    clinic.replies["*"] = error("AccessDenied")
    assert deploy({"cluster": {"mode": "sandbox"}, "karpenter": None}) == []
    with monkeypatch.context() as mocked:
        mocked.setattr(account_precondition, "is_mocked", lambda: True)
        assert deploy(NEW, WRONG_IMAGE) == []
    monkeypatch.delenv("AWS_ENDPOINT_URL")
    assert deploy(NEW, WRONG_IMAGE) == []
    assert clinic.operations == []


def test_a_running_stack_is_stopped_only_by_what_it_changes(clinic, deploy, monkeypatch):
    with pytest.raises(pulumi.RunError, match="no reservation cr-0a"):
        deploy(RESERVED)  # Its first update.

    monkeypatch.setattr(state, "exported_resources", state_of(RESERVED))
    clinic.replies["DescribeCluster"] = {"cluster": {"version": "1.34"}}
    clinic.replies["GetParameter"] = ssm(release="20261201")
    image, reservation = deploy(RESERVED)
    assert "no node image al2023@v20260724" in image
    assert "no reservation cr-0a" in reservation
    assert len(deploy(NEW, RESERVED)) == 2

    for change, text in [
        (WRONG_IMAGE, "no node image al2023@v20260301"),
        ({"pools": {"h100": {"reservation": "cr-0b"}}}, "no reservation cr-0b"),
        (merge_patch(NEW, {"cluster": {"kubernetesVersion": "1.35"}}), "for Kubernetes 1.35"),
    ]:
        with pytest.raises(pulumi.RunError, match=text):
            deploy(change)


def test_a_state_that_cannot_be_read_may_have_it_already(deploy, monkeypatch):
    def unreadable():
        raise BatchmlError("no backend")

    monkeypatch.setattr(state, "exported_resources", unreadable)
    unread, image, reservation = deploy(WRONG_IMAGE, RESERVED)
    assert "could not be read" in unread
    assert "no node image" in image
    assert "no reservation" in reservation
    with pytest.raises(pulumi.RunError, match="no node image"):
        deploy(NEW, WRONG_IMAGE)  # There is no cluster, so nothing is deployed.


def test_a_reservation_that_is_an_output_is_checked_once_it_is_known(deploy):
    def reserved():
        made = pulumi.CustomResource("test:index:Reservation", "ours").id.apply(lambda _: "cr-0a")
        return {"pools": {"h100": {"reservation": pulumi.Output.secret(made)}}}

    assert deploy(reserved, preview=True) == []
    with pytest.raises(pulumi.RunError, match="no node image"):
        deploy(reserved, WRONG_IMAGE, preview=True)
    with pytest.raises(pulumi.RunError, match=r"no reservation \[secret\] in us-west-2"):
        deploy(reserved)


def test_a_reservation_in_another_zone_is_refused(clinic, deploy):
    elsewhere = RESERVATION | {"AvailabilityZone": "us-west-2c"}
    clinic.replies["DescribeCapacityReservations"] = {"CapacityReservations": [elsewhere]}
    with pytest.raises(pulumi.RunError, match="cr-0a is in us-west-2c"):
        deploy(RESERVED)


def test_a_plain_provider_may_be_in_another_account(deploy):
    (warning,) = deploy(RESERVED, provider="arn:aws:iam::999999999999:user/automation")
    assert "the provider acts in 999999999999" in warning


def test_reservations_are_not_judged_in_what_may_be_another_account(deploy):
    (warning,) = deploy(RESERVED, {"pools": {"h100": {"efa": False}}})  # It makes nothing in AWS.
    assert "no reservation cr-0a" in warning
    (warning,) = deploy(RESERVED, {"cluster": {"name": "other"}})
    assert warning.startswith("could not check the AWS account: these credentials see no cluster")


def test_a_reservation_that_the_state_hides_may_be_deployed_already(deploy, monkeypatch):
    read = state_of(RESERVED)
    hidden = json.dumps({"4dabf18193072939515e22adb298388d": "secret", "ciphertext": "v1:a"})

    def secret():
        return json.loads(json.dumps(read(), default=str).replace('"cr-0a"', hidden))

    monkeypatch.setattr(state, "exported_resources", secret)
    (warning,) = deploy(RESERVED)
    assert "no reservation cr-0a" in warning

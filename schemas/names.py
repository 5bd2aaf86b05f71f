"""Label, taint, annotation and resource names that carry meaning."""

HOSTNAME = "kubernetes.io/hostname"
ZONE = "topology.kubernetes.io/zone"
ZONE_ID = "topology.k8s.aws/zone-id"
REGION = "topology.kubernetes.io/region"
INSTANCE_TYPE = "node.kubernetes.io/instance-type"
ARCH = "kubernetes.io/arch"
OS = "kubernetes.io/os"
WINDOWS_BUILD = "node.kubernetes.io/windows-build"
NODE_POOL = "karpenter.sh/nodepool"
CAPACITY_TYPE = "karpenter.sh/capacity-type"
REGISTERED = "karpenter.sh/registered"
INITIALIZED = "karpenter.sh/initialized"
AWS = "karpenter.k8s.aws/"
NODE_CLASS = AWS + "ec2nodeclass"
TENANCY = AWS + "instance-tenancy"
# A node selector term's matchFields on the node's name is kept as a requirement on this key.
NODE_NAME_FIELD = "metadata.name"

# Rewritten to the stable key wherever requirements, topology keys and node labels are read.
ALIASES = {
    "beta.kubernetes.io/arch": ARCH,
    "beta.kubernetes.io/os": OS,
    "beta.kubernetes.io/instance-type": INSTANCE_TYPE,
    "failure-domain.beta.kubernetes.io/region": REGION,
    "failure-domain.beta.kubernetes.io/zone": ZONE,
    "topology.ebs.csi.aws.com/zone": ZONE,
}

ON_DEMAND = "on-demand"
SPOT = "spot"
RESERVATION_ID = AWS + "capacity-reservation-id"
RESERVATION_TYPE = AWS + "capacity-reservation-type"
RESERVATION_INTERRUPTIBLE = AWS + "capacity-reservation-interruptible"
RESERVED = "reserved"

CPU = "cpu"
MEMORY = "memory"
PODS = "pods"
EPHEMERAL_STORAGE = "ephemeral-storage"
NVIDIA_GPU = "nvidia.com/gpu"
EFA = "vpc.amazonaws.com/efa"
NODES = "nodes"  # Only in a pool's limits.
EBS_DRIVER = "ebs.csi.aws.com"

UNREGISTERED_TAINT = "karpenter.sh/unregistered"
STEERING_TAINT = "headrace.dev/planned-for"
# On a Node that is cordoned only until its daemons have landed.
STEERING_CORDON_ANNOTATION = "headrace.dev/awaiting-daemons"
# On a NodeClaim: "true" if its pods are given a toleration, so that its Node may be tainted.
STEERED_ANNOTATION = "headrace.dev/steered"
# On a NodeClaim: the decision that ordered it, and the CreateFleet request that may have been sent for it.
ORDER_ANNOTATION = "headrace.dev/decision"
FLEET_ANNOTATION = "headrace.dev/fleet"
REQUEST_ANNOTATION = "headrace.dev/provisioning-request"
# On a NodeClaim whose prices an overlay has changed: its instance types, cheapest first.
RANKING_ANNOTATION = "headrace.dev/ranking"
# On an EC2NodeClass: what planning needs to know of it that its status has no field for.
FINDINGS_ANNOTATION = "headrace.dev/findings"
TERMINATION_FINALIZER = "karpenter.sh/termination"
DISRUPTED_TAINT = "karpenter.sh/disrupted"
DO_NOT_DISRUPT = "karpenter.sh/do-not-disrupt"
# Cluster Autoscaler's, on a pod and on a Node. They stop consolidation only.
SAFE_TO_EVICT = "cluster-autoscaler.kubernetes.io/safe-to-evict"
SCALE_DOWN_DISABLED = "cluster-autoscaler.kubernetes.io/scale-down-disabled"
# On a NodeClaim: why headrace is removing it, and when its pods must be gone.
REASON_ANNOTATION = "headrace.dev/disruption-reason"
DEADLINE_ANNOTATION = "karpenter.sh/nodeclaim-termination-timestamp"
# On a Node, and on a replacement's claim: the move that it is part of, and when that mark runs out.
MOVE_ANNOTATION = "headrace.dev/move"
MOVE_UNTIL_ANNOTATION = "headrace.dev/move-until"
# On a replacement: the claims that it stands in for, with commas between.
REPLACES_ANNOTATION = "headrace.dev/replaces"
# On a NodePool: "true" lets consolidation repack the nodes that headrace did not launch.
REPACK_ANNOTATION = "headrace.dev/repack-adopted"
# On a NodePool: "cpu=100m,memory=256Mi", and dollars an hour.
DAEMON_HEADROOM_ANNOTATION = "headrace.dev/daemon-headroom"
NODE_COST_ANNOTATION = "headrace.dev/node-cost-per-hour"

_TRANSIENT_TAINTS = frozenset(
    {
        "node.kubernetes.io/not-ready",
        "node.kubernetes.io/unreachable",
        "node.cloudprovider.kubernetes.io/uninitialized",
        UNREGISTERED_TAINT,
    }
)


def is_transient_taint(key: str) -> bool:
    """Whether a booting node is expected to shed this taint."""
    return key in _TRANSIENT_TAINTS or key.startswith("readiness.k8s.io/")

// Adds a gang pool and a team to a cluster that already has Karpenter and Volcano.
import * as pulumi from "@pulumi/pulumi";
import * as batchml from "./sdk/nodejs";

const base = new pulumi.StackReference(new pulumi.Config().require("base"));

// Sizes must be known for the checks. Ids may be Outputs.
const h100: batchml.types.input.PoolSpecArgs = {
    instanceTypes: ["p5.48xlarge"],
    maxNodes: 8,
    zone: "us-west-2a",
    ami: "al2023@v20260724",
    reservation: base.requireOutput("reservation"),
};

const pool = new batchml.GangPool("h100", {
    ...h100,
    clusterName: base.requireOutput("clusterName"),
    nodeRole: base.requireOutput("nodeRole"),
});

const research = new batchml.Team(
    "research",
    { quota: { h100: 8 }, pools: { h100 }, scheduler: "volcano" },
    { dependsOn: [pool] },
);

export const namespace = research.namespace;

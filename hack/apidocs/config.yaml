processor:
  ignoreTypes: ["List$"]
render:
  kubernetesVersion: "1.34"

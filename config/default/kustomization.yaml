resources:
- namespace.yaml
- ../crd
- ../rbac
- ../manager

# Model pods take their supervisor from the operator's own image.
replacements:
- source:
    kind: Deployment
    name: catnap-operator
    fieldPath: spec.template.spec.containers.[name=operator].image
  targets:
  - select: {kind: Deployment, name: catnap-operator}
    fieldPaths: ["spec.template.spec.containers.[name=operator].env.[name=CATNAP_IMAGE].value"]

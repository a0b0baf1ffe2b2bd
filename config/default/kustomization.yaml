resources:
- namespace.yaml
- ../crd
- ../rbac
- ../manager

configurations:
- images.yaml

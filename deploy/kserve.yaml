# Needs the image, and a key: kubectl create secret generic noskew --from-literal=api-key=...
apiVersion: serving.kserve.io/v1beta1
kind: InferenceService
metadata:
  name: noskew
spec:
  predictor:
    minReplicas: 1
    maxReplicas: 10
    containers:
      - name: kserve-container
        image: noskew:0.1.0
        ports:
          - {containerPort: 8000, protocol: TCP}
        env:
          - name: NOSKEW_API_KEY
            valueFrom:
              secretKeyRef: {name: noskew, key: api-key}
          # Your models folder, in any storage that KServe reads. KServe mounts it at /mnt/models.
          # Without these two variables, the shipped models are served.
          - {name: STORAGE_URI, value: "pvc://noskew-models"}
          - {name: NOSKEW_MODELS, value: /mnt/models}
          # It answers on until traffic has left the pod, and is gone within the default 30 s.
          - {name: NOSKEW_SHUTDOWN_DELAY, value: "5"}
          - {name: NOSKEW_SHUTDOWN_TIMEOUT, value: "20"}
        resources:
          requests: {cpu: 500m, memory: 256Mi}
          limits: {cpu: "1", memory: 1Gi}
        readinessProbe:
          httpGet: {path: /v2/health/ready, port: 8000}
        securityContext:
          runAsNonRoot: true
          allowPrivilegeEscalation: false
          readOnlyRootFilesystem: true
          capabilities: {drop: [ALL]}
          seccompProfile: {type: RuntimeDefault}

import pytest

from agent_bridge import BridgeError
from agent_bridge.client.membership import roles

REACT = '{"dependencies": {"react": "19", "next": "16"}}'


def project(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(text if isinstance(text, bytes) else text.encode())
    return root


@pytest.mark.parametrize(
    ("files", "role"),
    [
        ({"requirements.txt": "Django==6\r\n".encode("utf-16")}, "backend"),
        ({"package.json": '{"dependencies": {"express": "5"}}'}, "backend"),
        ({"build.gradle.kts": 'id("org.springframework.boot")'}, "backend"),
        ({"api/go.mod": "require github.com/gin-gonic/gin v1"}, "backend"),
        ({"package.json": '{"dependencies": {"react": "19", "react-native": "0.80"}}'}, "mobile"),
        ({"app/src/main/AndroidManifest.xml": ""}, "mobile"),
        ({"Shop.xcodeproj/project.pbxproj": ""}, "mobile"),
        ({"pubspec.yaml": "sdk: flutter", "web/index.html": ""}, "mobile"),
        ({"package.json": REACT}, "frontend"),
    ],
)
def test_the_role_is_inferred(tmp_path, files, role):
    assert roles.infer(project(tmp_path, files)) == role


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ({"README.md": "", "node_modules/package.json": REACT}, "unclear"),
        ({"package.json": REACT, "app/api/users/route.ts": ""}, "backend and frontend"),
        ({"server/manage.py": "", "apps/phone/pubspec.yaml": "flutter:"}, "backend and mobile"),
    ],
)
def test_with_several_or_none_the_error_asks(tmp_path, files, cause):
    with pytest.raises(BridgeError, match=f"{cause}.*--role"):
        roles.infer(project(tmp_path, files))

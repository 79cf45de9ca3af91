"""The requests of MONAI Label's QuPath extension, after its client, commands and tools."""

import io
import json
import time
from xml.etree.ElementTree import Element, SubElement, fromstring, tostring

import requests
import shapely
from PIL import Image


class QuPath:
    def __init__(self, address):
        self.address = address
        self.rectangle = None  # The one that is drawn and selected, as (x, y, width, height).

    def segmentation_tool(self, image):
        """The toolbar's tool, which leaves the rectangle as it is."""
        return self.infer(image, self.rectangle)

    def annotations_command(self, image):
        """The menu's "Annotations...", which deletes the rectangle."""
        box, self.rectangle = self.rectangle, None
        return self.infer(image, box)

    def submit_rectangle(self, slide, shapes):
        if self.rectangle is None:
            raise LookupError("The extension asks for a rectangle, and sends nothing.")
        self.submit(slide.path.stem, shapes, self.rectangle, slide.read(*self.rectangle, slide.mpp))

    def request(self, method, path, **options):
        response = requests.request(method, self.address + path, **options)
        if response.status_code != 200:
            raise OSError(f"{response.status_code} {response.text}")
        return response

    def info(self):
        return self.request("GET", "/info/").json()

    def exists(self, image):
        return requests.head(f"{self.address}/datastore/image", params={"image": image}).status_code == 200

    def infer(self, image, box=(0, 0, 0, 0), upload=None, **params):
        """The (class, polygon) pairs that QuPath would draw. It names no content type for its JSON."""
        params = {"foreground": [], "background": [], "max_workers": 1, **params}
        wsi = {"level": 0, "location": box[:2], "size": box[2:], "tile_size": [1024, 1024], "min_poly_area": 30}
        body = json.dumps({**wsi, "params": params})
        if upload is None:
            answer = self.request("POST", "/infer/wsi/macn", params={"output": "asap", "image": image}, data=body)
        else:
            answer = self.request("POST", "/infer/wsi_v2/macn?output=asap", files=_png(upload), data={"wsi": body})
        return [
            (
                item.get("Name"),
                shapely.Polygon([(float(p.get("X")), float(p.get("Y"))) for p in item.iter("Coordinate")]),
            )
            for item in fromstring(answer.content).iter("Annotation")
        ]

    def submit(self, image, shapes, box=None, pixels=None):
        """For the whole slide or, with `box` and its `pixels`, for a rectangle."""
        x, y, width, height = box or (0, 0, 0, 0)
        root = Element("ASAP_Annotations")
        listed = SubElement(root, "Annotations", Name="", X=str(x), Y=str(y), W=str(width), H=str(height))
        for shape in shapes:
            if box is None or shapely.box(x, y, x + width, y + height).contains(shape.geometry.centroid):
                rings = shapely.get_rings(shapely.get_parts(shape.geometry))
                kind = "Polygon" if len(rings) == 1 else "Geometry"
                item = SubElement(listed, "Annotation", Name=shape.label, Type=kind, PartOfGroup=shape.label)
                points = SubElement(item, "Coordinates")
                for order, (px, py) in enumerate(shapely.get_coordinates(rings)):
                    SubElement(points, "Coordinate", Order=str(order), X=str(int(px) - x), Y=str(int(py) - y))
        if box:
            name = {"image": f"{image}-patch-{x}_{y}_{width}_{height}"}
            saved = self.request("PUT", "/datastore/image", params=name, files=_png(pixels), data={"params": "{}"})
            image = saved.json()["image"]
        label = {"label": ("labels123.xml", tostring(root))}
        self.request("PUT", "/datastore/label", params={"image": image}, files=label, data={"params": "{}"})

    def train(self, **params):
        """Start training as QuPath does, and wait for its end."""
        self.request("POST", "/train/macn", data=json.dumps(params))
        while (task := self.request("GET", "/train/").json())["status"] in ("SUBMITTED", "RUNNING"):
            time.sleep(0.5)
        assert task["status"] == "DONE", "\n".join(task["details"])
        return self.info()["train_stats"]["macn"]

    def next_sample(self, image="", side=1024):
        body = json.dumps({"image": image, "patch_size": [side, side], "image_size": [0, 0]})
        return self.request("POST", "/activelearning/least_sure", data=body).json()


def _png(rgb):
    buffer = io.BytesIO()
    Image.fromarray(rgb).save(buffer, "png", compress_level=1)
    return {"file": ("patch123.png", buffer.getvalue())}

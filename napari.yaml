name: napari-woperator
# napari titles a dock by this from a menu and by the name from code. If they differed, a widget could open twice.
display_name: napari-woperator
visibility: public
categories: [Annotation, Segmentation, Image Processing, Measurement]
contributions:
  commands:
    - id: napari-woperator.train
      title: Train a W-operator
      python_name: napari_woperator.widgets.train.widget:TrainWidget
    - id: napari-woperator.inspect
      title: Inspect a W-operator
      python_name: napari_woperator.widgets.inspect.widget:InspectWidget
    - id: napari-woperator.apply
      title: Apply a W-operator
      python_name: napari_woperator.widgets.apply.widget:ApplyWidget
    - id: napari-woperator.validate
      title: Validate a segmentation
      python_name: napari_woperator.widgets.validate.widget:ValidateWidget
    - id: napari-woperator.track
      title: Track objects through a movie
      python_name: napari_woperator.widgets.track.widget:TrackWidget
    - id: napari-woperator.read
      title: Open a W-operator, its project or a microscope's file
      python_name: napari_woperator.widgets.reader:get_reader
    - id: napari-woperator.textures
      title: Texture mosaic with strokes
      python_name: napari_woperator.viewer.layers.factory:load_textures_sample
    - id: napari-woperator.tissue
      title: Stained tissue with strokes
      python_name: napari_woperator.viewer.layers.factory:load_tissue_sample
    - id: napari-woperator.noisy_pair
      title: Noisy binary image with strokes
      python_name: napari_woperator.viewer.layers.factory:load_noisy_pair_sample
    - id: napari-woperator.colony
      title: Growing colony with strokes
      python_name: napari_woperator.viewer.layers.factory:load_colony_sample
    - id: napari-woperator.lineage
      title: Dividing nuclei with strokes
      python_name: napari_woperator.viewer.layers.factory:load_lineage_sample
  widgets:
    - { command: napari-woperator.train, display_name: Train, tabify: true }
    - { command: napari-woperator.inspect, display_name: Inspect, tabify: true }
    - { command: napari-woperator.apply, display_name: Apply, tabify: true }
    - { command: napari-woperator.validate, display_name: Validate, tabify: true }
    - { command: napari-woperator.track, display_name: Track, tabify: true }
  readers:
    - command: napari-woperator.read
      filename_patterns: ["*.wop", "*.wopproj", "*.geojson", "*.roi", "*.zip", "*.czi", "*.nd2", "*.lif", "*.oib", "*.oif", "*.mrc", "*.companion.ome"]
      accepts_directories: false
  sample_data:
    - { command: napari-woperator.textures, key: textures, display_name: Texture mosaic }
    - { command: napari-woperator.tissue, key: tissue, display_name: Stained tissue (RGB) }
    - { command: napari-woperator.noisy_pair, key: noisy-pair, display_name: Noisy binary image }
    - { command: napari-woperator.colony, key: colony, display_name: Growing colony (movie) }
    - { command: napari-woperator.lineage, key: lineage, display_name: Dividing nuclei (movie) }
  menus:
    napari/layers/segment:
      - command: napari-woperator.train
      - command: napari-woperator.apply
    napari/layers/measure:
      - command: napari-woperator.apply
